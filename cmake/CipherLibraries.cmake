# The libraries are loaded at run time, so the build needs only their headers. One that is missing or
# switched off keeps its name, and answers with the reason.
include(CheckCSourceCompiles)

function(use_cipher_library name header condition)
  option(PAGECRYPT_WITH_${name} "Build the ${name} backend if its header is found" ON)
  if(PAGECRYPT_WITH_${name})
    find_path(PAGECRYPT_${name}_INCLUDE_DIR ${header})
  endif()
  if(PAGECRYPT_WITH_${name} AND PAGECRYPT_${name}_INCLUDE_DIR)
    set(CMAKE_REQUIRED_INCLUDES ${PAGECRYPT_${name}_INCLUDE_DIR})
    check_c_source_compiles("#include <${header}>\n#if ${condition}\nint main(void) { return 0; }\n#endif"
                            PAGECRYPT_${name}_IS_RECENT)
  endif()
  if(PAGECRYPT_WITH_${name} AND PAGECRYPT_${name}_IS_RECENT)
    target_include_directories(pagecrypt SYSTEM PRIVATE ${PAGECRYPT_${name}_INCLUDE_DIR})
  else()
    message(STATUS "pagecrypt: skipping the ${name} backend: it is switched off, or ${header} is missing or too old")
    target_compile_definitions(pagecrypt PRIVATE PAGECRYPT_WITHOUT_${name})
  endif()
endfunction()

use_cipher_library(OPENSSL openssl/evp.h "OPENSSL_VERSION_MAJOR >= 3")
use_cipher_library(GCRYPT gcrypt.h "GCRYPT_VERSION_NUMBER >= 0x010800")
use_cipher_library(IPSEC_MB intel-ipsec-mb.h "defined(__x86_64__) && IMB_VERSION_NUM >= 0x10300")

# Its soname carries the major version, which its header gives only as part of a larger number.
if(PAGECRYPT_IPSEC_MB_IS_RECENT)
  file(STRINGS ${PAGECRYPT_IPSEC_MB_INCLUDE_DIR}/intel-ipsec-mb.h version REGEX "define IMB_VERSION_STR")
  string(REGEX MATCH "[0-9]+" major "${version}")
  target_compile_definitions(pagecrypt PRIVATE IPSEC_MB_MAJOR_VERSION=${major})
endif()
