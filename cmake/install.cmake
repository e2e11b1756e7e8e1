# What `cmake --install` puts where. Every file finds the others by a relative path, so the tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(plugin_folder ${CMAKE_INSTALL_LIBDIR}/sluice)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sluice)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# A GPU's plugin is a component of its own, and so a package of its own.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)

set_target_properties(sluice PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS sluice libsluice)
install(TARGETS sluice-cpu LIBRARY DESTINATION ${plugin_folder})
foreach(gpu cuda vulkan)
  if(TARGET sluice-${gpu})
    install(TARGETS sluice-${gpu} LIBRARY DESTINATION ${plugin_folder} COMPONENT ${gpu})
  endif()
endforeach()
install(DIRECTORY core/include/ plugins/include/ TYPE INCLUDE)
install(DIRECTORY conf plugins/example DESTINATION ${CMAKE_INSTALL_DATADIR}/sluice)

install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

# The executable lists its own commands and flags, so a build for another processor has no man page.
if(NOT CMAKE_CROSSCOMPILING)
  set(page ${PROJECT_BINARY_DIR}/package/sluice.1)
  add_custom_command(OUTPUT ${page}.gz DEPENDS sluice libsluice packaging/manual.cmake packaging/sluice.1.in
                     COMMAND ${CMAKE_COMMAND} -Dprogram=$<TARGET_FILE:sluice> -Dversion=${PROJECT_VERSION}
                             -Dpage=${page} -P ${PROJECT_SOURCE_DIR}/packaging/manual.cmake VERBATIM)
  add_custom_target(manual ALL DEPENDS ${page}.gz)
  install(FILES ${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 OPTIONAL)
endif()

install(FILES packaging/completion/sluice.bash RENAME sluice
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/completion/_sluice DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES packaging/completion/sluice.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES packaging/sluice.service DESTINATION lib/systemd/system)

configure_file(cmake/sluice-config.cmake.in package/sluice-config.cmake @ONLY)
write_basic_package_version_file(package/sluice-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/sluice-config.cmake
              ${PROJECT_BINARY_DIR}/package/sluice-config-version.cmake DESTINATION ${package_folder})

foreach(name sluice sluice-plugin)
  configure_file(cmake/${name}.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

include(packaging/debian/packages.cmake)
