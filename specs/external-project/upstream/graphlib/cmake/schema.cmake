message(FATAL_ERROR "This would download its own copy of the schema library.")
