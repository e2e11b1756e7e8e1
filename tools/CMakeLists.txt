pkg_check_modules(TOOL_DEPS REQUIRED IMPORTED_TARGET jansson libedit libutf8proc)

# Only these commands may include the internal header.
set_source_files_properties(convert.c synth.c check_backend.c
                            PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/core/internal)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(sluice ${sources})
target_link_libraries(sluice PRIVATE libsluice PkgConfig::TOOL_DEPS m)
