add_library(sluice-abi INTERFACE)
target_include_directories(sluice-abi INTERFACE include)

# A backend: a module that sees the ABI header and links nothing of the core.
function(sluice_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE sluice-abi m)
  target_link_options(${name} PRIVATE "LINKER:-z,defs")
endfunction()
