if(NOT TARGET sluice-vulkan)
  return()
endif()

add_library(test-vulkan-layer MODULE layer.c)
target_include_directories(test-vulkan-layer PRIVATE ${Vulkan_INCLUDE_DIR})
set_target_properties(test-vulkan-layer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
configure_file(layer.json layer.json COPYONLY)
