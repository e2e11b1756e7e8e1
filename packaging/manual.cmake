# Writes the man page: cmake -Dprogram=SLUICE -Dversion=VERSION -Dpage=OUT.1 -P manual.cmake
execute_process(COMMAND ${program} --manual OUTPUT_VARIABLE reference COMMAND_ERROR_IS_FATAL ANY)
string(TIMESTAMP date %Y-%m-%d UTC)
configure_file(${CMAKE_CURRENT_LIST_DIR}/sluice.1.in ${page} @ONLY)
execute_process(COMMAND gzip -9nf ${page} COMMAND_ERROR_IS_FATAL ANY)
