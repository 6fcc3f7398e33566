// Every family of builtins. builtin.h and builtin.c define BUILTIN_FAMILY.
BUILTIN_FAMILY(fixed_point_builtins)
BUILTIN_FAMILY(tvm_builtins)
