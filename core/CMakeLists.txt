pkg_check_modules(CORE_DEPS REQUIRED IMPORTED_TARGET
                  inih jansson libpcre2-8 libutf8proc libxxhash libcrypto libcurl)

# The part of the core that backends may include: the header-only block formats.
add_library(sluice-formats INTERFACE)
target_include_directories(sluice-formats INTERFACE formats)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(sluice-core OBJECT ${sources})
target_include_directories(sluice-core PUBLIC . include internal)
target_compile_definitions(sluice-core PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  # GCC would fuse multiplications with additions there, and convert would write other files than on x86.
  target_compile_options(sluice-core PRIVATE -ffp-contract=off)
endif()
target_link_libraries(sluice-core PUBLIC sluice-abi PkgConfig::CORE_DEPS Threads::Threads m ${CMAKE_DL_LIBS})

add_library(libsluice SHARED)
set_target_properties(libsluice PROPERTIES OUTPUT_NAME sluice VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(libsluice PRIVATE sluice-core)
target_include_directories(libsluice INTERFACE include)
