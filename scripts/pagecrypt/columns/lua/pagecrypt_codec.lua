-- The client's side of pagecrypt's encrypted columns: base64 of kind, nonce, AES-256-GCM ciphertext and tag.
-- Each sysbench thread has a Lua state, and so a key and buffers, of its own.
local ffi = require("ffi")

ffi.cdef([[
   typedef struct pagecrypt_key pagecrypt_key;
   const char *pagecrypt_strerror(int code);
   int pagecrypt_key_new(pagecrypt_key **key, const char *cipher, const char *implementation,
                         const char *secret, size_t length);
   int pagecrypt_seal(const pagecrypt_key *key, const uint8_t *nonce, const uint8_t *aad, size_t aad_length,
                      const void *in, uint8_t *out, size_t length, uint8_t *tag);
   int pagecrypt_open(const pagecrypt_key *key, const uint8_t *nonce, const uint8_t *aad, size_t aad_length,
                      const uint8_t *in, void *out, size_t length, const uint8_t *tag);
   int EVP_EncodeBlock(char *text, const uint8_t *bytes, int length);
   int EVP_DecodeBlock(uint8_t *bytes, const char *text, int length);
   int RAND_bytes(uint8_t *bytes, int length);
]])

local pagecrypt = ffi.load("./libpagecrypt.so")
local crypto = ffi.load("libcrypto.so.3")

local INT4, INT8, TEXT = 0x11, 0x12, 0x13
local NONCE_BYTES, TAG_BYTES = 12, 16
local OVERHEAD_BYTES = 1 + NONCE_BYTES + TAG_BYTES
local BUFFER_BYTES = 1024
local NONCES_PER_REFILL = 256

local value = ffi.new("uint8_t[?]", BUFFER_BYTES)
local plain = ffi.new("uint8_t[?]", BUFFER_BYTES)
local text = ffi.new("char[?]", 2 * BUFFER_BYTES)
local nonce, ciphertext = value + 1, value + 1 + NONCE_BYTES
local nonces, nonces_left = ffi.new("uint8_t[?]", NONCES_PER_REFILL * NONCE_BYTES), 0

local function check(code)
   if code ~= 0 then
      error("libpagecrypt: " .. ffi.string(pagecrypt.pagecrypt_strerror(code)))
   end
end

local function read_key()
   local file = assert(io.open("column.key", "rb"))
   local secret = file:read("*a")
   file:close()
   local key = ffi.new("pagecrypt_key *[1]")
   check(pagecrypt.pagecrypt_key_new(key, "aes-256-gcm", nil, secret, #secret))
   return key[0]
end

local key = read_key()

local function seal(kind, bytes, length)
   assert(length + OVERHEAD_BYTES <= BUFFER_BYTES, "a value is too long")
   if nonces_left == 0 then
      assert(crypto.RAND_bytes(nonces, NONCES_PER_REFILL * NONCE_BYTES) == 1, "no random bytes")
      nonces_left = NONCES_PER_REFILL
   end
   nonces_left = nonces_left - 1
   value[0] = kind
   ffi.copy(nonce, nonces + nonces_left * NONCE_BYTES, NONCE_BYTES)
   check(pagecrypt.pagecrypt_seal(key, nonce, value, 1, bytes, ciphertext, length, ciphertext + length))
   return ffi.string(text, crypto.EVP_EncodeBlock(text, value, length + OVERHEAD_BYTES))
end

-- Decrypts into `plain`, and returns the length.
local function open(kind, encoded)
   assert(#encoded <= BUFFER_BYTES, "the server sent too long a value")
   local padding = encoded:sub(-2) == "==" and 2 or encoded:sub(-1) == "=" and 1 or 0
   local length = crypto.EVP_DecodeBlock(value, encoded, #encoded) - padding - OVERHEAD_BYTES
   assert(length >= 0 and value[0] == kind, "the server sent no encrypted value of the expected type")
   check(pagecrypt.pagecrypt_open(key, nonce, value, 1, ciphertext, plain, length, ciphertext + length))
   return length
end

local codec = {}

function codec.encrypt_integer(integer)
   ffi.cast("int32_t *", plain)[0] = ffi.abi("le") and bit.bswap(integer) or integer
   return seal(INT4, plain, 4)
end

function codec.decrypt_sum(encoded)
   assert(open(INT8, encoded) == 8, "the server sent a sum of the wrong size")
   local sum = plain[0] < 128 and 0 or -1
   for i = 0, 7 do
      sum = sum * 256 + plain[i]
   end
   return sum
end

function codec.encrypt_text(clear)
   return seal(TEXT, clear, #clear)
end

function codec.decrypt_text(encoded)
   return ffi.string(plain, open(TEXT, encoded))
end

return codec
