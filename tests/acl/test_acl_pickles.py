"""Pickles of the last release, whose classes were in other modules."""

import pickle
from base64 import b64decode

import numpy as np
from acl_tools import make_info, make_window

import armcl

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
