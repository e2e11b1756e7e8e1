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

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  if(SLUICE_TESTS)
    set(CMAKE_CUDA_ARCHITECTURES 87-real)
  else()
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
    foreach(sm 75 80 86 87 89 90 110 120)
      if(known MATCHES "sm_${sm}\n")
        list(APPEND CMAKE_CUDA_ARCHITECTURES ${sm}-real)
      endif()
    endforeach()
    # The driver compiles this for any later GPU that the list lacks.
    list(APPEND CMAKE_CUDA_ARCHITECTURES 90-virtual)
  endif()
endif()
enable_language(CUDA)

# The project's options are for C.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cu)
sluice_add_plugin(sluice-cuda ${sources})
target_include_directories(sluice-cuda PRIVATE .)
target_link_libraries(sluice-cuda PRIVATE sluice-formats ${CMAKE_DL_LIBS})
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
