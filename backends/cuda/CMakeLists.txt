# Sanitizers cannot see into kernels; tests/emulated/cuda is how they check this source.
if(NOT SLUICE_CUDA OR SLUICE_SANITIZE OR SLUICE_SANITIZE_THREADS)
  return()
endif()

find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS $ENV{CUDA_PATH}/bin /usr/local/cuda/bin)
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner)
  string(REGEX MATCH "release ([0-9.]+)" banner "${banner}")
  set(release ${CMAKE_MATCH_1})
endif()
if(NOT release OR release VERSION_LESS 12.2)
  message(STATUS "The CUDA backend is left out: there is no nvcc of CUDA 12.2 or later")
  return()
endif()

# An nvcc that rejects the host's compiler must not stop the rest from building.
if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX} AND NOT CMAKE_CUDA_FLAGS)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -E -x cu /dev/null RESULT_VARIABLE failed OUTPUT_QUIET
                  ERROR_VARIABLE reason)
  if(failed)
    message(WARNING "The CUDA backend is left out: install a g++ that nvcc accepts, or name one in "
                    "CMAKE_CUDA_HOST_COMPILER. nvcc said: ${reason}")
    return()
  endif()
endif()

# Machine code for those that the toolkit knows. For the others, the driver compiles sm_90's PTX.
function(choose_architectures)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
  foreach(sm ${ARGN})
    if(sm GREATER_EQUAL 75 AND known MATCHES "sm_${sm}\n")
      list(APPEND chosen ${sm}-real)
    elseif(sm GREATER 90)
      list(APPEND chosen 90-virtual)
    endif()
  endforeach()
  list(REMOVE_DUPLICATES chosen)
  set(CMAKE_CUDA_ARCHITECTURES "${chosen}" PARENT_SCOPE)
endfunction()

# CMake's own "native" is newer than 3.22, and fails where there is no GPU.
if(CMAKE_CUDA_ARCHITECTURES STREQUAL "native")
  get_filename_component(toolkit ${CMAKE_CUDA_COMPILER} REALPATH)
  get_filename_component(toolkit ${toolkit} DIRECTORY)
  find_program(SLUICE_CUDA_QUERY __nvcc_device_query HINTS ${toolkit} /usr/local/cuda/bin)
  execute_process(COMMAND ${SLUICE_CUDA_QUERY} RESULT_VARIABLE failed OUTPUT_VARIABLE present ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+" present "${present}")
  choose_architectures(${present})
  if(failed OR NOT CMAKE_CUDA_ARCHITECTURES)
    message(STATUS "The CUDA backend is left out: this machine has no NVIDIA GPU of sm_75 or later")
    return()
  endif()
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  if(SLUICE_TESTS)
    choose_architectures(87)
  else()
    choose_architectures(75 80 86 87 89 90 110 120)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 90-virtual)
    list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
  endif()
endif()
enable_language(CUDA)
message(STATUS "The CUDA backend is built for ${CMAKE_CUDA_ARCHITECTURES}")

# The project's options are for C.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cu)
sluice_add_plugin(sluice-cuda ${sources})
target_include_directories(sluice-cuda PRIVATE .)
target_link_libraries(sluice-cuda PRIVATE sluice-formats ${CMAKE_DL_LIBS})
# cuBLAS is looked for at run time, by this file's name and then by its path.
file(REAL_PATH ${CMAKE_CUDA_COMPILER} nvcc)
cmake_path(SET toolkit NORMALIZE ${nvcc}/../..)
string(REGEX MATCH "^[0-9]+" major ${release})
set_source_files_properties(products/cublas.cu PROPERTIES COMPILE_DEFINITIONS
                            CUBLAS_PATH="${toolkit}lib64/libcublasLt.so.${major}")
# With the static runtime the plugin loads where there is no driver, and can say so.
set_target_properties(sluice-cuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static
                                             CUDA_VISIBILITY_PRESET hidden)
target_compile_options(sluice-cuda PRIVATE -Xcompiler=-Wall,-Wextra,-fno-exceptions -Xptxas=-warn-spills)
# The runtime has threads and exit handlers, so it must stay mapped.
target_link_options(sluice-cuda PRIVATE "LINKER:--exclude-libs,ALL" "LINKER:-z,nodelete")
if(SLUICE_WERROR)
  target_compile_options(sluice-cuda PRIVATE --Werror=all-warnings)
endif()
include(${PROJECT_SOURCE_DIR}/tools/benchmarks/ceilings.cmake)
