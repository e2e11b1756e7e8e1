# The CUDA backend's own source, compiled for the CPU against this folder's runtime and instructions.
enable_language(CXX)
get_directory_property(options COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wstrict-prototypes -Wmissing-prototypes)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
set(CMAKE_CXX_FLAGS_RELEASE -O1)

set(cuda ${PROJECT_SOURCE_DIR}/backends/cuda)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${cuda}/*.cu)
file(GLOB machine CONFIGURE_DEPENDS *.cpp)
sluice_add_plugin(test-cuda ${kernels} ${machine})
target_include_directories(test-cuda PRIVATE . ${cuda})
target_link_libraries(test-cuda PRIVATE sluice-formats ${CMAKE_DL_LIBS})
target_compile_options(test-cuda PRIVATE -mavx2 -mfma -mf16c -fno-strict-aliasing -fno-exceptions -fcf-protection=none
                                         -Wno-unknown-pragmas)
set_target_properties(test-cuda PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
                                           LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# A GPU faults on a misaligned access, so every build checks for those.
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
                            "-xc++;-fsanitize=alignment;-fno-sanitize-recover=all;--param=asan-use-after-return=0")
target_link_options(test-cuda PRIVATE -fsanitize=alignment)
# The machine is not what is being tested, and its speed is the tests' speed.
set_source_files_properties(threads.cpp warp.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast;-fno-sanitize=all")
