add_library(pagecrypt_planted MODULE system_call_delay.c)
target_compile_definitions(pagecrypt_planted PRIVATE _GNU_SOURCE)
# Either macro makes the C library's headers redefine the functions that we define.
target_compile_options(pagecrypt_planted PRIVATE -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS)
target_link_libraries(pagecrypt_planted PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS pagecrypt_planted LIBRARY DESTINATION ${PAGECRYPT_NATIVE_DESTINATION} COMPONENT harness)
