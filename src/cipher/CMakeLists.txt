add_library(pagecrypt SHARED
  pagecrypt.c errors.c registry.c
  backends/loader.c backends/openssl.c backends/ipsec_mb.c backends/gcrypt.c
  kernels/cpu.c kernels/portable.c kernels/aesni.c kernels/vaes256.c kernels/vaes512.c kernels/armv8.c)
add_library(pagecrypt::pagecrypt ALIAS pagecrypt)
target_include_directories(pagecrypt
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(pagecrypt PRIVATE
  PAGECRYPT_VERSION="${PROJECT_VERSION}" PAGECRYPT_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}")
set_target_properties(pagecrypt PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_libraries(pagecrypt PRIVATE ${CMAKE_DL_LIBS} pthread)

foreach(kernel aesni vaes256 vaes512 armv8)
  set_source_files_properties(kernels/${kernel}.c PROPERTIES COMPILE_OPTIONS "${PAGECRYPT_${kernel}_FLAGS}")
endforeach()

include(${PROJECT_SOURCE_DIR}/cmake/CipherLibraries.cmake)

install(FILES $<TARGET_FILE:pagecrypt> DESTINATION ${PAGECRYPT_NATIVE_DESTINATION} COMPONENT harness)
if(NOT SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/InstallLibrary.cmake)
endif()
