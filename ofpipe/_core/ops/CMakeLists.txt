nanobind_add_module(_ops NB_SUPPRESS_WARNINGS NOMINSIZE bindings.cpp crop_and_resize.cpp)
# For the thread pool, and for the flag that keeps multiplications and additions apart.
target_link_libraries(_ops PRIVATE ofpipe_core)
install(TARGETS _ops LIBRARY DESTINATION ofpipe/_core)
