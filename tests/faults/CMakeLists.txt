add_library(test-faults SHARED injector.c calls.c)
set_target_properties(test-faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                                             C_VISIBILITY_PRESET default)
# It runs while a sanitizer is still starting, and defines functions that fortified headers would.
target_compile_options(test-faults PRIVATE -fno-sanitize=all -fno-builtin -U_FORTIFY_SOURCE)
target_link_libraries(test-faults PRIVATE ${CMAKE_DL_LIBS})

add_executable(probe-faults probe.c growth.c)
target_link_libraries(probe-faults PRIVATE sluice-core test-faults)
target_link_options(probe-faults PRIVATE LINKER:--wrap=arena_alloc,--wrap=arena_text
                    LINKER:--wrap=buffer_extend,--wrap=buffer_append)
