const char *graph_backend(void) { return "bundled"; }
