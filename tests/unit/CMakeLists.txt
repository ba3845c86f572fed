find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB tests CONFIGURE_DEPENDS */*_test.cpp)
add_executable(unit_tests ${tests} ${PROJECT_SOURCE_DIR}/plugin/quick_clock.cpp)
ranktrace_compile_by_folder(unit_tests)
target_compile_definitions(unit_tests PRIVATE TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(unit_tests PRIVATE ranktrace_cli GTest::gmock GTest::gtest_main)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)
