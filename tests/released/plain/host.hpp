inline unsigned offset_of(const unsigned char* salt) { return salt[0] + salt[3]; }
