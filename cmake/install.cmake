# What `cmake --install` puts where. Every file finds the others by a relative path, so the tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(plugin_folder ${CMAKE_INSTALL_LIBDIR}/sluice)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sluice)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

set_target_properties(sluice PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS sluice libsluice)
foreach(backend sluice-cpu sluice-cuda sluice-vulkan)
  if(TARGET ${backend})
    install(TARGETS ${backend} LIBRARY DESTINATION ${plugin_folder})
  endif()
endforeach()
install(DIRECTORY core/include/ plugins/include/ TYPE INCLUDE)
install(DIRECTORY conf plugins/example DESTINATION ${CMAKE_INSTALL_DATADIR}/sluice)

configure_file(cmake/sluice-config.cmake.in package/sluice-config.cmake @ONLY)
write_basic_package_version_file(package/sluice-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/sluice-config.cmake
              ${PROJECT_BINARY_DIR}/package/sluice-config-version.cmake DESTINATION ${package_folder})

foreach(name sluice sluice-plugin)
  configure_file(cmake/${name}.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
