if(NOT SLUICE_VULKAN)
  return()
endif()

# $VULKAN_SDK comes before the system's.
find_package(Vulkan 1.3 QUIET)
if(NOT Vulkan_FOUND OR NOT Vulkan_GLSLC_EXECUTABLE)
  message(STATUS "The Vulkan backend is left out: it needs glslc, and the headers and loader of Vulkan 1.3")
  return()
endif()

set(glslc ${Vulkan_GLSLC_EXECUTABLE} --target-env=vulkan1.3 -I${PROJECT_SOURCE_DIR}/core/formats)
if(SLUICE_WERROR)
  list(APPEND glslc -Werror)
endif()

file(GLOB shaders CONFIGURE_DEPENDS shaders/*.comp)
execute_process(COMMAND ${glslc} ${CMAKE_CURRENT_SOURCE_DIR}/shaders/attention_matrices.comp -o -
                RESULT_VARIABLE old_compiler OUTPUT_QUIET ERROR_QUIET)
file(STRINGS ${Vulkan_INCLUDE_DIR}/vulkan/vulkan_core.h declared REGEX "define VK_KHR_cooperative_matrix 1")
set(matrices 1)
if(old_compiler OR NOT declared)
  message(STATUS "The Vulkan backend will not use cooperative matrices: glslc or the headers are too old")
  list(FILTER shaders EXCLUDE REGEX "_matrices.comp$")
  set(matrices 0)
endif()

# Each becomes a list of numbers. pipelines.c includes them all through shaders.inc.
foreach(shader ${shaders})
  get_filename_component(name ${shader} NAME_WE)
  set(words ${CMAKE_CURRENT_BINARY_DIR}/${name}.spirv)
  add_custom_command(OUTPUT ${words} DEPENDS ${shader} DEPFILE ${words}.d
                     COMMAND ${glslc} -mfmt=c -MD -MF ${words}.d ${shader} -o ${words})
  list(APPEND compiled ${words})
  string(TOUPPER ${name} upper)
  string(APPEND arrays "static const uint32_t ${name}_words[] =\n#include \"${name}.spirv\"\n;\n")
  string(APPEND entries "[KERNEL_${upper}] = {\"${name}\", ${name}_words, sizeof ${name}_words},\n")
endforeach()
file(CONFIGURE OUTPUT shaders.inc CONTENT "${arrays}static const shader shaders[KERNELS] = {\n${entries}};\n")

file(GLOB sources CONFIGURE_DEPENDS *.c)
sluice_add_plugin(sluice-vulkan ${sources} ${compiled})
target_compile_definitions(sluice-vulkan PRIVATE HAS_MATRICES=${matrices})
target_include_directories(sluice-vulkan PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sluice-vulkan PRIVATE sluice-formats Vulkan::Vulkan Threads::Threads)
