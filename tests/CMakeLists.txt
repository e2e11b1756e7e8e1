pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

file(GLOB sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit-tests ${sources})
target_link_libraries(unit-tests PRIVATE sluice-core PkgConfig::CRITERION)
target_compile_definitions(unit-tests PRIVATE BUILD_DIR="${PROJECT_BINARY_DIR}" SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_test(NAME unit COMMAND unit-tests)

# Small programs through which the Python tests reach one part of the library.
file(GLOB probes CONFIGURE_DEPENDS probes/*.c)
foreach(source ${probes})
  get_filename_component(name ${source} NAME_WE)
  add_executable(probe-${name} ${source})
  target_link_libraries(probe-${name} PRIVATE sluice-core)
endforeach()

# Plugins for the tests, kept where the loader does not look by itself.
file(GLOB plugins CONFIGURE_DEPENDS plugins/*.c ${PROJECT_SOURCE_DIR}/plugins/example/*.c)
foreach(source ${plugins})
  get_filename_component(name ${source} NAME_WE)
  sluice_add_plugin(test-${name} ${source})
  set_target_properties(test-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()

add_subdirectory(simulated)

set(SLUICE_PYTHON python3 CACHE STRING "A Python that has the packages of the end-to-end tests")
file(GLOB suites CONFIGURE_DEPENDS e2e/test_*.py)
foreach(suite ${suites})
  get_filename_component(name ${suite} NAME_WE)
  string(REGEX REPLACE "^test_" "" name ${name})
  add_test(NAME ${name} COMMAND ${SLUICE_PYTHON} -m pytest -q ${suite})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT SLUICE_BUILD=${PROJECT_BINARY_DIR})
endforeach()
set_tests_properties(gpu_report granite parity perplexity synth PROPERTIES LABELS slow)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_subdirectory(emulated)
endif()
set_tests_properties(avx512 PROPERTIES LABELS slow)
if(NOT TARGET test-avx512)
  set_tests_properties(avx512 PROPERTIES DISABLED ON)
endif()
