pkg_check_modules(TOOL_DEPS REQUIRED IMPORTED_TARGET jansson libcrypto libcurl libedit libmicrohttpd libutf8proc)

# Only these files may include the internal headers.
set_source_files_properties(convert.c synth.c check_backend.c server/json_input.c
                            PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/core/internal)

# The page's files are part of the executable.
set(page ${CMAKE_CURRENT_SOURCE_DIR}/server/page)
file(GLOB page_files CONFIGURE_DEPENDS ${page}/*)
set_source_files_properties(server/page.c PROPERTIES COMPILE_DEFINITIONS PAGE_FOLDER="${page}"
                                                     OBJECT_DEPENDS "${page_files}")

file(GLOB sources CONFIGURE_DEPENDS *.c server/*.c)
add_executable(sluice ${sources})
target_include_directories(sluice PRIVATE .)
target_link_libraries(sluice PRIVATE libsluice PkgConfig::TOOL_DEPS Threads::Threads m)
