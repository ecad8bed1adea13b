"""Cases on either side of each line that masking draws. The part between « and » is to be masked."""

import re

import pytest

from channelkit.api.redaction import keep_secret
from channelkit.masking import MASK, masked, masked_value, shorten
from channelkit.masking.positions import MOST_NESTED_VALUES
from tests.support.credentials import GITHUB_TOKEN

BEGIN = "-----BEGIN PRIVATE KEY-----"
END = "-----END PRIVATE KEY-----"
RANDOM = "q7Rk2Lm9Xw4TzB8nVc3H"
LETTERS = "QXwZTKbNVcHdYpJfGs"


def check(case):
    assert masked(re.sub("[«»]", "", case)) == re.sub("«.*?»", MASK, case)


@pytest.mark.parametrize(
    "case",
    [
        "ls glpat-deploymentscripts-production",
        f"git clone https://«{GITHUB_TOKEN}»:«pw»@host/r",
        f"git clone me:«{GITHUB_TOKEN}»@host/r",
        f"curl https://{GITHUB_TOKEN}.example.com",
        f"ssh deploy@{GITHUB_TOKEN}",
        f"ls ~{GITHUB_TOKEN}",
        f"cat backup.{GITHUB_TOKEN}",
        f"cat images/{GITHUB_TOKEN}@2",
    ],
)
def test_a_token_is_told_from_a_name_a_path_and_a_host(case):
    check(case)


@pytest.mark.parametrize(
    "lines",
    [
        [BEGIN, f"«{LETTERS}»", END],
        [BEGIN, f"«{LETTERS.upper()}»", END],
        [BEGIN, LETTERS],
        [LETTERS, END],
        [BEGIN, LETTERS, BEGIN],
        [BEGIN, "DeleteAllTheBackups", END],
        [BEGIN, "deleteallthebackups", END],
        [BEGIN, f"«{RANDOM[:16]}»", "echo done"],
        [BEGIN, "/usr/local/Bin2/Ab3/x9y", END],
        [BEGIN, f"«/{RANDOM}d/Yp6Jf1Gs5Ua0EiKo»", END],
        [BEGIN, "«q7rk2lm9xw4tzb8nvc3h»", END],
        [BEGIN, "Reboot"],
        [BEGIN, f"«{RANDOM}»", "«abc=»", END],
        [BEGIN, f"«{RANDOM}»", "«AbC»", END],
        [BEGIN, f"«{RANDOM}»", "REDACTED", END],
        [f"«{RANDOM}»", END],
        [BEGIN, f"«{RANDOM}»", END, f"git checkout {RANDOM}"],
    ],
)
def test_only_a_keys_own_lines_are_hidden_by_its_markers(lines):
    check("\n".join(lines))


@pytest.mark.parametrize(
    "case",
    [
        '$password = "«swordfish»";',
        "$password='«swordfish»';",
        '$password="«swordfish»";',
        ": ${TOKEN:=«hunter22»}",
        "echo ${TOKEN} hunter22",
        "echo ${TOKEN: hunter22}",
        "echo $TOKEN: hunter22",
        'echo "$TOKEN"=hunter22',
        "cat /run/secrets/password=hunter22",
        "// password: «swordfish»",
        "a\\tpwd=«swordfish»",
        "rotate the token; PASSWORD=«swordfish»",
        "--password «swordfish»",
        "tool -password «swordfish»",
        "-password swordfish",
        "tool --password=«db.pass»",
        '["--password", "«swordfish»"]',
        "tool --token --verbose",
        'give it the "--token" option',
        "echo 'grüße, 世界'; PASSWORD=«swordfish» make",
        "tool --password «swordfish»",
        "psql --token «swordfish»",
        "psql --password shop",
        "<password>«swordfish»</password>",
        "<password>swordfish and more",
        "echo password>swordfish</dev/null",
        'password "«hunter22»"',
        "password hunter22",
        'token "hunter22"',
        f"token> {RANDOM}",
        f"token «{RANDOM}»",
        f"key {RANDOM}",
        "image: token:hunter22",
        "TOKEN= python3",
        "Authorization: swordfish",
        "CREATE USER app IDENTIFIED BY '«swordfish»'; echo pass",
        "sshpass -V; mysql -p«swordfish»",
    ],
)
def test_a_name_with_its_value_is_told_from_other_text(case):
    check(case)


@pytest.mark.parametrize(
    "case",
    [
        'print("password=" + name + "x")',
        'print("password="+name+"x")',
        "password = getpass()",
        "password = sha256(text)",
        "password=getpass()",
        "password=«hunter2»(x)",
        "PASSWORD=env[name]",
        "PASSWORD=«hunter2[x]»",
        "    password=secret, x",
        "    password=secret)",
        "connect(password=secret if x else y)",
        "user, password=secret if x else y",
        "this.password=secret",
        "password=settings.secret2",
        "if password = self.key2x",
        f"f(password={'abcdefgh' * 3}abcdefg)",
        f"f(password=«{'abcdefgh' * 4}»)",
    ],
)
def test_code_is_told_from_a_credential(case):
    check(case)


@pytest.mark.parametrize(
    "case",
    [
        "echo 'a' 'b' PASSWORD='«two words»'",
        "echo 'a' PASSWORD='«two words»'",
        "echo 'a' 'password='a b''",
        "PASSWORD='«hunter2»",
        'PASSWORD="«hunter2»',
        "PASSWORD=«swordfishX»",
        'PASSWORD="«abc»$word"',
        "PASSWORD='«abc$word»'",
        "PASSWORD='«a1»&abcdefghijk'",
        "PASSWORD='«a1»&«abcdefghijkl»'",
        "PASSWORD='«a1»&abcdefg/hijkl'",
        "PASSWORD=';reboot'",
        "PASSWORD='rm -rf'",
        "PASSWORD='source .profile'",
        "PASSWORD='cd ~root'",
        "PASSWORD='rm *'",
        "PASSWORD='«Xmas is near»'",
        "PASSWORD='«hunter2$abc» -x'",
        f"PASSWORD=/usr/{RANDOM}d/Yp6Jf1Gs5Ua0",
        "PASSWORD=[REDACTED]",
    ],
)
def test_what_could_be_a_command_within_a_value_stays_in_view(case):
    check(case)


@pytest.mark.parametrize(
    "case",
    [
        f"STRIPE_KEY=«{RANDOM[:16]}»",
        f"STRIPE_KEY={RANDOM[:15]}",
        f"STRIPE_KEY='{RANDOM} x'",
        "STRIPE_KEY=«q7rk2lm9xwatzbanvc»",
        "STRIPE_KEY=q7rk2lmaxwatzbanvc",
        "STRIPE_KEY=Q7RK2LMAXWATZBANVC",
        "STRIPE_KEY=q7rk2lm9xw!atzbanvc",
        "STRIPE_KEY=«QXwZTKbNVcHd7YpJfGs»",
        f"STRIPE_KEY={LETTERS}",
        f"STRIPE_KEY=«{LETTERS * 2}»",
        f"creds=«{LETTERS * 2}»",
        "creds=«abcde1»",
        "creds=abcd1",
        "creds='abcde1 x'",
        "creds=aXcdefg",
        "creds=db-main-2",
    ],
)
def test_under_a_doubtful_name_only_what_looks_like_a_credential_is_hidden(case):
    check(case)


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("authorization", "Bearer «abcdef» and more"),
        ("Authorization", "«hunter22»"),
        ("password", "${PREFIX}abc"),
        ("password", "$DB_PASS"),
        ("password", "«SWORDFISH»"),
        ("password", "«$ecret»"),
        ("password", "first ⋯ last"),
        ("password", f"{BEGIN}\n«{RANDOM}»"),
    ],
)
def test_a_field_is_hidden_whole_unless_it_holds_more_than_a_credential(name, case):
    text = re.sub("[«»]", "", case)
    expected = re.sub("«.*?»", MASK, case)
    assert masked_value({name: text}) == {name: expected}
    assert masked_value({"name": name, "value": text}) == {"name": name, "value": expected}


def test_an_option_is_not_taken_for_the_value_of_the_one_before_it():
    assert masked_value(["--password", "--verbose"]) == ["--password", "--verbose"]


def test_fields_whose_names_are_the_same_once_masked_are_all_shown():
    assert masked_value({GITHUB_TOKEN: 1, f"{GITHUB_TOKEN}Z": 2}) == {MASK: 1, f"{MASK} (2)": 2}


def test_an_own_secret_that_is_an_address_keeps_its_host_and_gains_no_login():
    keep_secret("https://push.example.com/a-topic-of-ours")
    assert masked("see https://push.example.com/a-topic-of-ours") == f"see https://push.example.com/{MASK}"


def test_a_text_can_be_cut_to_its_ellipsis():
    assert shorten("got it back", 1) == "…"


def test_any_number_of_credentials_in_a_row_are_hidden():
    check("PASSWORD=«swordfish» " * 3 * MOST_NESTED_VALUES)


def test_a_value_that_is_full_of_names_does_not_hide_a_later_credential():
    text = f"A_KEY={'key=' * 3 * MOST_NESTED_VALUES}x PASSWORD="
    assert masked(f"{text}swordfish").endswith(f" PASSWORD={MASK}")
