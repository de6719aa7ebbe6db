enable_language(C)

# Each example is also a test of what it prints.
function(add_example source expected_output)
    get_filename_component(name ${source} NAME_WE)
    add_executable(example-${name} ${source})
    primlet_compile_options(example-${name})
    target_link_libraries(example-${name} PRIVATE primlet::primlet)
    add_test(NAME example.${name} COMMAND example-${name} ${ARGN})
    set_tests_properties(example.${name} PROPERTIES PASS_REGULAR_EXPRESSION ${expected_output})
endfunction()

add_example(linear_layer.cpp "M = 1: .* = 0.84134.*M = 64: .* = 0.84134")
add_example(int4_layer.cpp "2048 bytes.*is 2\n")
add_example(masked_select.cpp "1 2 5 6")
add_example(reduction.cpp "mean 2 5.*argmax 1 0")
add_example(softmax.cpp "0.25 0.75.*-0.1875 0.1875")
add_example(cast_transpose.cpp "amax 4.*1 2 3 -4.*1 3 2 -4")
add_example(reorder.cpp "2 6 1 -2")
add_example(gpu.cpp "cpu: 0.25 0.75" cpu)
add_example(matmul.c "19 22 43 50")

# The package test builds it against an installed tree. Here it is for the sanitizers and the linter.
add_subdirectory(engine)
if(NOT PRIMLET_SANITIZE)
    set_target_properties(primlet-engine PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
primlet_compile_options(primlet-engine)
