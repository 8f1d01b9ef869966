/* Elementary functions on whole vectors, good to a few units in the last place. */
#ifndef GW_VECTOR_MATH_C
#define GW_VECTOR_MATH_C
#include "vector.c"

GW_INLINE gw_vec gw_vexp(gw_vec x);
GW_INLINE gw_vec gw_vlog(gw_vec x);
GW_INLINE gw_vec gw_vtanh(gw_vec x);
GW_INLINE gw_vec gw_verf(gw_vec x);
GW_INLINE gw_vec gw_vsigmoid(gw_vec x);
GW_INLINE gw_vec gw_vsqrt(gw_vec x);
GW_INLINE gw_vec gw_vgelu(gw_vec x);
GW_INLINE gw_vec gw_vgelu_tanh(gw_vec x);

#endif
