add_library(pagecrypt SHARED pagecrypt.c errors.c registry.c backends/loader.c backends/openssl.c)
target_include_directories(pagecrypt
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(pagecrypt PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_libraries(pagecrypt PRIVATE ${CMAKE_DL_LIBS} pthread)
install(FILES $<TARGET_FILE:pagecrypt> DESTINATION ${PAGECRYPT_NATIVE_DESTINATION} COMPONENT harness)
if(NOT SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/InstallLibrary.cmake)
endif()
