// Debian's libtiff links JBIG-KIT, which is under the GPL. The wheel has this library in its place,
// with which a JBIG image is an error. Those have one bit a pixel, and Piazzi reads none.

int jbg_dec_in(void) { return 1; }
const char* jbg_strerror(void) { return "JBIG compression is not supported"; }

int jbg_dec_free(void) { return 0; }
int jbg_dec_getimage(void) { return 0; }
int jbg_dec_getsize(void) { return 0; }
int jbg_dec_init(void) { return 0; }
int jbg_enc_free(void) { return 0; }
int jbg_enc_init(void) { return 0; }
int jbg_enc_out(void) { return 0; }
int jbg_newlen(void) { return 0; }
