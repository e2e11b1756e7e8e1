# Included by the CUDA backend, once it has found its toolkit.
find_file(SLUICE_CUBLAS_HEADER cublas_v2.h PATHS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} NO_DEFAULT_PATH)
if(SLUICE_CUBLAS_HEADER)
  add_executable(sluice-ceilings ${CMAKE_CURRENT_LIST_DIR}/ceilings.cu)
  set_target_properties(sluice-ceilings PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
  target_link_libraries(sluice-ceilings PRIVATE ${CMAKE_DL_LIBS})
endif()
