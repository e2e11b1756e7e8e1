# Run by cpack once it has gathered the files.

# Without this tool it would make packages that name no dependencies.
find_program(shlibdeps dpkg-shlibdeps)
if(CPACK_GENERATOR STREQUAL "DEB" AND NOT shlibdeps)
  message(FATAL_ERROR "Debian packages need dpkg-shlibdeps: apt install dpkg-dev file")
endif()

# The builder's umask must not decide who may read the installed folders.
execute_process(COMMAND chmod -R go=u-w ${CPACK_TEMPORARY_DIRECTORY} COMMAND_ERROR_IS_FATAL ANY)
