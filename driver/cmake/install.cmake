# What `build.sh install` and `build.sh package` hold. Every installed file finds the others by relative paths.
include(CMakePackageConfigHelpers)

set(SHARE ${CMAKE_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${SHARE})
add_custom_command(
    OUTPUT ${SHARE}/npus.1 ${SHARE}/npus.bash ${SHARE}/_npus ${SHARE}/npus.fish
    COMMAND npus --manual > ${SHARE}/npus.1
    COMMAND npus --completions bash > ${SHARE}/npus.bash
    COMMAND npus --completions zsh > ${SHARE}/_npus
    COMMAND npus --completions fish > ${SHARE}/npus.fish
    DEPENDS npus)
add_custom_target(manual ALL DEPENDS ${SHARE}/npus.1)
configure_file(driver/cmake/npus.pc.in ${SHARE}/npus.pc @ONLY)
write_basic_package_version_file(${SHARE}/npus-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(TARGETS npus DESTINATION bin)
install(TARGETS libnpus DESTINATION lib)
install(FILES driver/npus.h DESTINATION include)
install(FILES ${SHARE}/npus.pc DESTINATION lib/pkgconfig)
install(FILES driver/cmake/npus-config.cmake ${SHARE}/npus-config-version.cmake DESTINATION lib/cmake/npus)
install(FILES ${SHARE}/npus.1 DESTINATION share/man/man1)
install(FILES ${SHARE}/npus.bash DESTINATION share/bash-completion/completions RENAME npus)
install(FILES ${SHARE}/_npus DESTINATION share/zsh/vendor-completions)
install(FILES ${SHARE}/npus.fish DESTINATION share/fish/vendor_completions.d)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/npus)
install(DIRECTORY docs examples DESTINATION share/doc/npus USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY stdlib DESTINATION share/npus)
install(DIRECTORY editors/neovim editors/helix editors/vscode DESTINATION share/npus/editors OPTIONAL
        USE_SOURCE_PERMISSIONS PATTERN node_modules EXCLUDE)
install(DIRECTORY grammar/tree-sitter-npus DESTINATION share/npus/grammar)
install(FILES ${CMAKE_BINARY_DIR}/npus.vsix DESTINATION share/npus/editors OPTIONAL)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The npus maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiler and simulator for NPUs, with rewrite rules of your own")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Compiles TFLite, ONNX, TOSA and .npus models for Ethos-U and tile NPUs.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
