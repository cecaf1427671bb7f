const char *schema_name(void) { return "ours"; }
