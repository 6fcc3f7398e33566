# What `pip install .` puts in the wheel, beside the package in driver/python: the library, and the program.

# A wheel holds no links, so the library has one name.
set_property(TARGET libnpus PROPERTY VERSION)
set_property(TARGET libnpus PROPERTY SOVERSION)
install(TARGETS libnpus DESTINATION npus)
install(TARGETS npus DESTINATION ${SKBUILD_SCRIPTS_DIR})
