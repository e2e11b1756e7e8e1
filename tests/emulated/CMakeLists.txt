if(SLUICE_CUDA AND NOT SLUICE_SANITIZE_THREADS)
  add_subdirectory(cuda)
endif()

# A second CPU backend that runs the AVX-512 level on any processor with AVX2, for test_avx512.py.
include(CheckCSourceCompiles)
check_c_source_compiles("#include <simde/simde-common.h>
  _Static_assert(SIMDE_VERSION >= HEDLEY_VERSION_ENCODE(0, 7, 4), \"has VNNI\");
  int main(void) {}" SIMDE_IS_RECENT)
if(NOT SIMDE_IS_RECENT)
  unset(SIMDE_IS_RECENT CACHE)
  message(WARNING "SIMDe (libsimde-dev) is missing or older than 0.7.4, so the test avx512 is disabled")
  return()
endif()

set(cpu ${PROJECT_SOURCE_DIR}/backends/cpu)
file(GLOB sources CONFIGURE_DEPENDS ${cpu}/*.c)
list(REMOVE_ITEM sources ${cpu}/levels.c ${cpu}/portable.c)
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
sluice_add_plugin(test-avx512 avx512.c ${sources})
target_include_directories(test-avx512 PRIVATE ${cpu})
target_link_libraries(test-avx512 PRIVATE sluice-formats PkgConfig::OPENBLAS)
target_compile_options(test-avx512 PRIVATE -Og -Wno-psabi -mavx2 -mfma -mf16c)
set_target_properties(test-avx512 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
