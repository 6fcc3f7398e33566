// Every family of operators, in the order of the reference. op.h and op.c define OP_FAMILY.
OP_FAMILY(structure_ops)
OP_FAMILY(ethosu_ops)
