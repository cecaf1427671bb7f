#define TABLE_BIAS 1
