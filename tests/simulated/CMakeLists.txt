# The simulated device. Unlike a real backend it borrows from the core: the ops' operands, checks and costs.
add_library(core-archive STATIC)
target_link_libraries(core-archive PRIVATE sluice-core)

file(GLOB sources CONFIGURE_DEPENDS *.c)
sluice_add_plugin(test-simulated ${sources})
target_include_directories(test-simulated PRIVATE $<TARGET_PROPERTY:sluice-core,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(test-simulated PRIVATE CPU_PLUGIN="$<TARGET_FILE:sluice-cpu>")
target_link_libraries(test-simulated PRIVATE core-archive)
target_link_options(test-simulated PRIVATE "LINKER:--exclude-libs,ALL" "LINKER:--as-needed")
set_target_properties(test-simulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(test-simulated sluice-cpu)
