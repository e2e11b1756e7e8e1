pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)

file(GLOB sources CONFIGURE_DEPENDS *.c)
sluice_add_plugin(sluice-cpu ${sources})
target_include_directories(sluice-cpu PRIVATE .)
target_link_libraries(sluice-cpu PRIVATE sluice-formats PkgConfig::OPENBLAS)
target_compile_options(sluice-cpu PRIVATE -ffp-contract=fast -Wno-psabi)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 12)
  # It takes a zeroed vector for unset once its lanes are filled in a loop.
  target_compile_options(sluice-cpu PRIVATE -Wno-maybe-uninitialized)
endif()

# One file per instruction level has that level's flags; levels.c picks among them at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  target_sources(sluice-cpu PRIVATE x86/avx2.c x86/avx512.c)
  set_source_files_properties(x86/avx2.c PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(x86/avx512.c PROPERTIES
                              COMPILE_OPTIONS "${avx2};-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  # These cores reorder instructions themselves, and GCC's early scheduling spills a tile's registers.
  set(neon -mtune=cortex-a78 $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  target_sources(sluice-cpu PRIVATE arm/dotprod.c arm/i8mm.c)
  set_source_files_properties(arm/dotprod.c PROPERTIES COMPILE_OPTIONS "${neon};-march=armv8.2-a+dotprod")
  set_source_files_properties(arm/i8mm.c PROPERTIES COMPILE_OPTIONS "${neon};-march=armv8.2-a+dotprod+i8mm+bf16")
endif()
