# libFuzzer targets, which .ci/fuzz.sh builds. Any other build only compiles them, so that they are linted too.
set(targets config gguf grammar reply safetensors state template)
list(TRANSFORM targets APPEND .c OUTPUT_VARIABLE sources)

add_library(fuzz-support OBJECT guards.c json_mutator.c support.c walk.c)
target_link_libraries(fuzz-support PUBLIC sluice-core)
target_compile_definitions(fuzz-support PUBLIC BUILD_DIR="${PROJECT_BINARY_DIR}" SOURCE_DIR="${PROJECT_SOURCE_DIR}")

if(NOT CMAKE_C_FLAGS MATCHES "-fsanitize=fuzzer-no-link")
  target_sources(fuzz-support PRIVATE ${sources})
  return()
endif()

# Following the harness's own branches would only slow the search.
target_compile_options(fuzz-support PRIVATE -fno-sanitize=fuzzer-no-link)
# So would noting each comparison of these inner loops, which decide nothing about an input's syntax.
set(loops config/words.c text/grammar/automaton.c text/grammar/item_sets.c text/grammar/matcher.c convert/encode.c
          convert/fit.c convert/transcode.c)
list(TRANSFORM loops PREPEND ${PROJECT_SOURCE_DIR}/core/)
set_source_files_properties(${loops} TARGET_DIRECTORY sluice-core
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
# How often the shelf's thread wakes is chance, and must not steer a run that is to repeat.
set_source_files_properties(${PROJECT_SOURCE_DIR}/core/state/shelf.c TARGET_DIRECTORY sluice-core
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
add_custom_target(fuzzers)
foreach(name ${targets})
  add_executable(fuzz-${name} ${name}.c)
  target_link_libraries(fuzz-${name} PRIVATE fuzz-support sluice-core)
  target_compile_options(fuzz-${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer LINKER:--wrap=arena_alloc,--wrap=arena_text
                      LINKER:--wrap=file_map,--wrap=file_unmap,--wrap=run_guarded,--wrap=automaton_bytes
                      LINKER:--wrap=getentropy,--wrap=fsync)
  add_dependencies(fuzzers fuzz-${name})
endforeach()
