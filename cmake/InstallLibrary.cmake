# What `cmake --install` gives a C programmer. Every path in it is relative, so `--prefix` may differ
# from the prefix that was configured.
include(CMakePackageConfigHelpers)

set(package_destination ${CMAKE_INSTALL_LIBDIR}/cmake/pagecrypt)
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH libdir_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH includedir_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/pagecrypt.pc.in pagecrypt.pc @ONLY)
write_basic_package_version_file(pagecrypt-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS pagecrypt EXPORT pagecrypt LIBRARY COMPONENT library)
install(FILES include/pagecrypt.h TYPE INCLUDE COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pagecrypt.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pagecrypt-config-version.cmake
        DESTINATION ${package_destination} COMPONENT library)
install(EXPORT pagecrypt FILE pagecrypt-config.cmake NAMESPACE pagecrypt::
        DESTINATION ${package_destination} COMPONENT library)
