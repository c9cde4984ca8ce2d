# The instructions that each kernel may use. Only its own file gets them, so one build runs on any CPU.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(PAGECRYPT_aesni_FLAGS -msse4.1 -maes -mpclmul)
  set(PAGECRYPT_vaes256_FLAGS ${PAGECRYPT_aesni_FLAGS} -mavx2 -mvaes -mvpclmulqdq)
  set(PAGECRYPT_vaes512_FLAGS ${PAGECRYPT_vaes256_FLAGS} -mavx512f -mavx512bw -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(PAGECRYPT_armv8_FLAGS -march=armv8-a+crypto)
endif()
