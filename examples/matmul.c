/* A matrix product through the C ABI. */
#include <primlet/primlet.h>

#include <stdio.h>

int main(void) {
    float a[] = {1, 2, 3, 4};
    float b[] = {5, 6, 7, 8};
    float c[4];
    const primlet_tensor_desc square = {PRIMLET_F32, 2, {2, 2}};
    const primlet_view views[] = {{a, square, {2, 1}}, {b, square, {2, 1}}, {c, square, {2, 1}}};

    const primlet_operand operands[] = {{PRIMLET_ARG_SRC, square}, {PRIMLET_ARG_WEIGHTS, square}};
    const primlet_op_desc op = {.size = sizeof op, .op = PRIMLET_OP_MATMUL, .operands = operands, .operand_count = 2};
    const primlet_arg args[] = {
        {PRIMLET_ARG_SRC, &views[0], NULL}, {PRIMLET_ARG_WEIGHTS, &views[1], NULL}, {PRIMLET_ARG_DST, &views[2], NULL}};

    primlet_engine* engine = NULL;
    primlet_stream* stream = NULL;
    primlet_primitive_desc* desc = NULL;
    primlet_primitive* matmul = NULL;
    /* Success is 0, so this stops at the first failure. */
    const int failed = primlet_engine_create(NULL, &engine) || primlet_stream_create(engine, NULL, &stream) ||
                       primlet_primitive_desc_create(engine, &op, &desc) || primlet_primitive_create(desc, &matmul) ||
                       primlet_execute(matmul, stream, args, 3);
    if (failed)
        fprintf(stderr, "%s\n", primlet_last_error());
    else
        printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);

    primlet_primitive_destroy(matmul);
    primlet_primitive_desc_destroy(desc);
    primlet_stream_destroy(stream);
    primlet_engine_destroy(engine);
    return failed;
}
