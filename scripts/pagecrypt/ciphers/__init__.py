"""`pagecrypt ciphers`: builds libpagecrypt in several ways, runs pagecrypt_bench on each, and gives advice."""
