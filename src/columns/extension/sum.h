#ifndef PAGECRYPT_COLUMNS_SUM_H
#define PAGECRYPT_COLUMNS_SUM_H

void sum_define_settings(void);

#endif
