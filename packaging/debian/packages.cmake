# The packages that `cpack -G DEB` makes: one for each component of the installation.
set(CPACK_GENERATOR DEB)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/prepare.cmake)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Local build <root@localhost>" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runtime and server for large language models")
set(CPACK_DEB_COMPONENT_INSTALL ON)
# Left to itself, CPack ignores a lone component and its settings.
get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# Debian and Ubuntu have another program named sluice. Under its name, `apt upgrade` would swap ours for it.
set(name sluice-llm)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME ${name})
set(CPACK_DEBIAN_MAIN_PACKAGE_CONFLICTS sluice)
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS passwd)
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "${name}-cuda, ${name}-vulkan")
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The sluice executable, its library and headers, and the CPU backend.")
foreach(script postinst prerm postrm triggers)
  list(APPEND CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/${script})
endforeach()

# The plugin holds CUDA's runtime. The driver's package has another name on every system.
set(CPACK_DEBIAN_CUDA_PACKAGE_NAME ${name}-cuda)
set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "${name} (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA backend. It needs NVIDIA's driver, but no toolkit.")

# The loader is named by hand: it may have come from an SDK, of which dpkg knows nothing.
set(CPACK_DEBIAN_VULKAN_PACKAGE_NAME ${name}-vulkan)
set(CPACK_DEBIAN_VULKAN_PACKAGE_DEPENDS "${name} (= ${PROJECT_VERSION}), libc6, libvulkan1 (>= 1.3)")
set(CPACK_DEBIAN_VULKAN_PACKAGE_RECOMMENDS "mesa-vulkan-drivers | vulkan-icd")
set(CPACK_DEBIAN_VULKAN_DESCRIPTION "The Vulkan backend, for AMD, Intel and NVIDIA GPUs.")

include(CPack)
