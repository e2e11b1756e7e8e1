# The CUDA backend's own source, compiled for the CPU against this folder's runtime and instructions.
enable_language(CXX)
get_directory_property(options COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wstrict-prototypes -Wmissing-prototypes)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
set(CMAKE_CXX_FLAGS_RELEASE -O1)

set(cuda ${PROJECT_SOURCE_DIR}/backends/cuda)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${cuda}/*.cu)
set_source_files_properties(${kernels} programs/mistakes.cu PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xc++)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include_directories(. ${cuda})
link_libraries(sluice-abi sluice-formats ${CMAKE_DL_LIBS})
add_compile_options(-mavx2 -mfma -mf16c -fno-strict-aliasing -fno-exceptions -fcf-protection=none -Wno-unknown-pragmas)

# The machine is not what is being tested, and its speed is the tests' speed.
file(GLOB machine CONFIGURE_DEPENDS *.cpp)
add_library(cuda-emulator OBJECT ${machine})
set_source_files_properties(threads.cpp warp.cpp cublas.cpp PROPERTIES COMPILE_OPTIONS
                            "-O3;-ffp-contract=fast;-fno-sanitize=all")
link_libraries(cuda-emulator)
# A plugin is its own cuBLAS.
set_source_files_properties(${cuda}/products/cublas.cu PROPERTIES COMPILE_DEFINITIONS
                            CUBLAS_PATH="${PROJECT_BINARY_DIR}/tests/lib$<TARGET_PROPERTY:NAME>.so")

sluice_add_plugin(test-cuda ${kernels})
add_executable(probe-cuda-mistakes programs/mistakes.cu)
foreach(target test-cuda probe-cuda-mistakes)
  # A GPU faults on a misaligned access, so every build checks for those.
  target_compile_options(${target} PRIVATE -fsanitize=alignment -fno-sanitize-recover=all
                                           --param=asan-use-after-return=0)
  target_link_options(${target} PRIVATE -fsanitize=alignment)
endforeach()
set_target_properties(test-cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Built on request. This sanitizer only makes every access call a function, and traffic.cpp has those.
sluice_add_plugin(test-cuda-traffic ${kernels} programs/traffic.cpp)
target_compile_options(test-cuda-traffic PRIVATE -fsanitize=kernel-address --param=asan-stack=0 --param=asan-globals=0
                                                 --param=asan-instrumentation-with-call-threshold=0)
set_source_files_properties(programs/traffic.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
set_target_properties(test-cuda-traffic PROPERTIES EXCLUDE_FROM_ALL ON
                                                   LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
