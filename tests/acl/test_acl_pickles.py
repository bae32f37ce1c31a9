"""Pickles of the last release, whose classes were in other modules."""

import pickle
import zlib
from base64 import b64decode

import numpy as np
import pytest
from acl_tools import make_info, make_window

import armcl

pytest.importorskip("numpy._core", reason="they hold arrays of NumPy 2")

# Written by commit 7e6de4b, with protocol 4: a shape, an info, half of a window, and a tensor.
RELEASED = """
gASVBQUAAAAAAAAojBVhcm1jbC5fYWNsLmRpbWVuc2lvbnOUjAtUZW5zb3JTaGFwZZSTlCmBlE59
lCiMCF93cml0dGVulEsDjAVfcmFua5RLAowGX3Nsb3RzlChLA0sCSwFLAUsBSwF0lHWGlGKMD2Fy
bWNsLl9hY2wuaW5mb5SMClRlbnNvckluZm+Uk5QpgZR9lCiMBl9zaGFwZZRoAimBlE59lChoBUsD
aAZLAmgHaAh1hpRijAZfdmFsaWSUjBJhcm1jbC5fYWNsLnJlZ2lvbnOUjAtWYWxpZFJlZ2lvbpST
lCmBlE59lCiMBmFuY2hvcpRoAIwLQ29vcmRpbmF0ZXOUk5QpgZROfZQoaAZLAmgHKEsASwBLAEsA
SwBLAHSUdYaUYowFc2hhcGWUaAIpgZROfZQoaAVLA2gGSwJoB2gIdYaUYnWGlGKMB19sb2NrZWSU
iYwKX2RhdGFfdHlwZZSMFGFybWNsLl9hY2wuZGF0YXR5cGVzlIwIRGF0YVR5cGWUk5RLBIWUUpSM
CV9jaGFubmVsc5RLAYwIX3BhZGRpbmeUaBSMC1BhZGRpbmdTaXpllJOUKEsBSwJLAEsBdJSBlIwI
X3N0cmlkZXOUaACMB1N0cmlkZXOUk5QpgZROfZQoaAZLAmgHKEsBSwZLAEsASwBLAHSUdYaUYowG
X3RvdGFslEsSjA1fcXVhbnRpemF0aW9ulIwXYXJtY2wuX2FjbC5xdWFudGl6YXRpb26UjBBRdWFu
dGl6YXRpb25JbmZvlJOUKYGUTn2UKIwIX29mZnNldHOUSwOFlIwHX3NjYWxlc5RHP+AAAAAAAACF
lHWGlGKMDF9kYXRhX2xheW91dJRoJ4wKRGF0YUxheW91dJSTlEsBhZRSlIwKX3Jlc2l6YWJsZZSI
jAlfY29uc3RhbnSUiIwHX2Zyb3plbpSME2FybWNsLl9hY2wuZ2VvbWV0cnmUjAhHZW9tZXRyeZST
lChoCGg3SwdLAWgrSwF0lIGUjAlfZXhwbGljaXSUiYwJX2NhcGFjaXR5lE6MBl9kdHlwZZROdWKM
EWFybWNsLl9hY2wud2luZG93lIwGV2luZG93lJOUKYGUTn2UKIwHX3Jhbmdlc5QoSwBLA0sBh5RL
AUsCSwGHlEsASwFLAYeUaF1oXWhddJSMBl9zcGxpdJQoKGhbSwBLAksBh5RoXWhdaF1oXXSUSwFL
AUsCdJR1hpRijBFhcm1jbC5fYWNsLnRlbnNvcpSMBlRlbnNvcpSTlCmBlH2UjApfYWxsb2NhdG9y
lIwUYXJtY2wuX2FjbC5hbGxvY2F0b3KUjA9UZW5zb3JBbGxvY2F0b3KUk5QpgZR9lCiMBV9pbmZv
lGgMKYGUfZQoaA9oEGgTaBdoJYloJmgraCxLAWgtaDFoMmg1aDlLEmg6aD5oRWhJaEqJaEuIaExo
UWhSiWhTSxJoVE51YowJX293bl9pbmZvlGhwjApfYWxpZ25tZW50lEsAjAdfbWVtb3J5lIwWbnVt
cHkuX2NvcmUubXVsdGlhcnJheZSMDF9yZWNvbnN0cnVjdJSTlIwFbnVtcHmUjAduZGFycmF5lJOU
SwCFlEMBYpSHlFKUKEsBSxKFlGh4jAVkdHlwZZSTlIwCdTGUiYiHlFKUKEsDjAF8lE5OTkr/////
Sv////9LAHSUYolDEgAAAAAAAAAAAQIAAAADBAUAAJR0lGJ1YnNidJQu
"""


def test_pickles_of_the_last_release_still_load():
    shape, info, window, tensor = pickle.loads(b64decode(RELEASED))
    assert (shape, shape.to_numpy()) == (armcl.TensorShape(3, 2), (1, 2, 3))
    assert info == make_info((3, 2, 1), "QASYMM8", padding=(1, 2, 0, 1), quant=(0.5, 3))
    assert window == make_window((0, 3), (1, 2))
    dst, function = armcl.Tensor(), armcl.NETranspose()
    function.configure(tensor, dst)
    dst.allocator().allocate()
    function.run()
    assert np.asarray(dst).tolist() == [[[0, 3], [1, 4], [2, 5]]]


# The same, compressed: pickles of a configured NECopy, NECast and NEPermute of ones, each with its output.
FUNCTIONS = """
eNrtV99vG0UQtt3YaX6pKYE0VAja8stBEBSplCJCgZgImquMm0SFFuhpfT7nO+V8597tJXWgUoJIYksn8dBthURfeOEB8Xfxzl8A
s3s+55KaJFJD1Qfbsm93dnZv5puZbzUbfQ9ujaXU5zuRn/09l0pt9D34NReJwueZVzPsKZ3RXzVwDG65ji/CXHGu4NYb4r6Y3BT3
aK6X3cCpiPC5hP6K6TmmTdojhXog1TUliDflaZcPVjdFXjuhZbR09OUizOp106uROEWCDC32aVkS9+sec5ZNXy2c0NI7gp6Z9jN9
0JOLoByeSphWZ8aKCIeuLpmO73olOVNWFaVZA7pnsgor26a0UkuFpxM7udpBHkdbOwgM6sy2XYNxuZhELSE+Fe35tCPpIJHVLafq
ij02RpLBaM9VOYnVMRS+kFCsWDXSiQIzFKkvKlx3XTqpr3kWJ9uFlqGXEY4rckQBsF3uCwwH26JM01VmW/ui6JnL7aNvyMUFNU0c
nWOOAfIF74ZDBdf1KpbDOAWpo4H3tAwuyZh1vhQP+b5sFH5Mx5oXSVNpRwYppX6d0FoxK6JFGFcYZzpv0KY9GEuxlJKVJz+j8VJD
ea+d3hILguJpgDkqFbU0QVFnFTJyWeCDcKgUjRetdbkhv2vgJh2l+9yzKnQq+da/2B4/5lefNrzPr5zOXc5soU2EI/qdgDncWmey
ckR4JmH13pXR64npbrjb4XOrVd+kSE0SHr7BbDJkUr1rOMLEZg034ALXwkEJwLVoShCkFQSDlNI+nS1zuiUBoYhyep1o0nlVz12n
zAjHErYtm27N5F6DUPg8HhI+GMa35GgfSrJQNyW25t26bRkWj85lVFkWb0jXc3olilTWCWrEFWE2mt8XYaZ6UbSaO2QZlX6YnhHF
YnH+H/qoP4ljmQp2QHfXnKgw8I4qMGvZoVTnVNdkds2sudLAcXX8FPnkmVO1wOYW8zxGC8PktHLUCwyJBe6G/U4lWiRkUluikC6L
yIq0NrElsB5mgumkZT90saxVmCCO/LjbTyjD/bL2Ms6pUsWreKNds5N4O67eLgm/jwJlaHEZH8Z6V/DJYdWEuW519CiuI8y3oKGE
61oaC7iBr3DzsDzGbW0COgwANmotOE248PJ4hD+SOYCghVXSXMO9oIwN/IJNLYUfsYUdiTFaSYR/Vuh1/8ToBRR5SVe7DIzzhKgI
pFHbwi9DbIspMft3Vt1Vf2Xbd9V4In8p7qum5+/eVsznj91WeaSIDI1o6Zlj+c71eMxk3yXVnpD5z/4X85+jzDp/EPO/FGu+QppK
GxeeBvO/fmTmP9uN+dt+PVPMf/l/Zv4L+EJV/cxTZv4zx8H8lcOYv3pMzI/BiPdHMNpm+zGMt0cvdkn3brz/Gt6M9d5Sl8aBtYTp
blXU7PD+pRbexww+It6/glkUMHdYFmOe2FzDl1jC17jZwq0mvsHtPJp4mMwAsBbKpGnAIt638RNqxNQO7sBXvB8k8f3+CLxPbDxS
ULzNSy5lVhyrBbFFKrS+oWj/z6hF+e2QFmWgOFeiLiLg5hG7lFHqUto7eo1Kr1HpNSq9RqXXqPQalSdvVMypfwGm3SzK
"""


def test_released_pickles_of_functions_still_run():
    for stored in pickle.loads(zlib.decompress(b64decode(FUNCTIONS))):
        function, output = pickle.loads(stored)
        function.run()
        assert np.array_equal(output, np.ones((2, 3)))
