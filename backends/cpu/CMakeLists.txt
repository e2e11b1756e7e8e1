pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)

file(GLOB sources CONFIGURE_DEPENDS *.c)
sluice_add_plugin(sluice-cpu ${sources})
target_include_directories(sluice-cpu PRIVATE .)
target_link_libraries(sluice-cpu PRIVATE sluice-formats PkgConfig::OPENBLAS)
target_compile_options(sluice-cpu PRIVATE -ffp-contract=fast -Wno-psabi)

# One file per instruction level has that level's flags; levels.c picks among them at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  target_sources(sluice-cpu PRIVATE x86/avx2.c x86/avx512.c)
  set_source_files_properties(x86/avx2.c PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(x86/avx512.c PROPERTIES
                              COMPILE_OPTIONS "${avx2};-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni")
endif()
