# The simulated devices. Unlike real backends they borrow from the core: the ops' operands, checks and costs.
add_library(core-archive STATIC)
target_link_libraries(core-archive PRIVATE sluice-core)

function(add_simulation name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  sluice_add_plugin(${name} ${sources})
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:sluice-core,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(${name} PRIVATE core-archive)
  target_link_options(${name} PRIVATE "LINKER:--exclude-libs,ALL" "LINKER:--as-needed")
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

add_simulation(test-simulated ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test-simulated PRIVATE CPU_PLUGIN="$<TARGET_FILE:sluice-cpu>")
add_dependencies(test-simulated sluice-cpu)

add_simulation(test-clocked ${CMAKE_CURRENT_SOURCE_DIR}/clocked)

add_executable(probe-clocked driver/driver.c driver/shortcuts.c)
target_include_directories(probe-clocked PRIVATE clocked)
target_compile_definitions(probe-clocked PRIVATE CLOCKED_PLUGIN="$<TARGET_FILE:test-clocked>")
target_link_libraries(probe-clocked PRIVATE sluice-core)
target_link_options(probe-clocked PRIVATE "LINKER:--wrap=memcpy,--wrap=memset,--wrap=madvise,--wrap=device_prove")
add_dependencies(probe-clocked test-clocked)
