add_library(schema STATIC IMPORTED)
set_target_properties(schema PROPERTIES IMPORTED_LOCATION $ENV{NEEDS}/schema/libschema.a)
