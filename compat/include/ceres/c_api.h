/* The small interface for C. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ceres_problem_s ceres_problem_t;
typedef struct ceres_residual_block_id_s ceres_residual_block_id_t;

/* As CostFunction::Evaluate. Returns 0 on failure. */
typedef int (*ceres_cost_function_t)(void* user_data, double** parameters, double* residuals,
                                     double** jacobians);
/* As LossFunction::Evaluate. */
typedef void (*ceres_loss_function_t)(void* user_data, double squared_norm, double out[3]);

/* Does nothing: Piazzi needs no setting up. */
void ceres_init(void);

/* Each of these makes the user data of ceres_stock_loss_function. */
void* ceres_create_huber_loss_function_data(double a);
void* ceres_create_softl1_loss_function_data(double a);
void* ceres_create_cauchy_loss_function_data(double a);
void* ceres_create_arctan_loss_function_data(double a);
void* ceres_create_tolerant_loss_function_data(double a, double b);
void ceres_free_stock_loss_function_data(void* data);
void ceres_stock_loss_function(void* user_data, double squared_norm, double out[3]);

ceres_problem_t* ceres_create_problem(void);
void ceres_free_problem(ceres_problem_t* problem);

/* The loss may be null. */
ceres_residual_block_id_t* ceres_problem_add_residual_block(
    ceres_problem_t* problem, ceres_cost_function_t cost_function, void* cost_function_data,
    ceres_loss_function_t loss_function, void* loss_function_data, int num_residuals,
    int num_parameter_blocks, int* parameter_block_sizes, double** parameters);

/* Runs up to 100 iterations, and prints its progress and report. */
void ceres_solve(ceres_problem_t* problem);

#ifdef __cplusplus
}
#endif
