"""What a review's card shows is what was checked and what is pushed, and it shows no secret."""

import pytest

from channelkit.copies import snapshots
from channelkit.copies.repository import Repository
from channelkit.testing import until
from tests.support.origin import BROKEN, git
from tests.support.steps import settle
from tests.tasks.conftest import FIX, PATIENCE_S
from tests.tasks.test_review import commit_of, detail, pushed

KEY_LINE = "MIIEowIBAAKCAQEAu7Zx81kQp0Lm3nVb7Tt2YyJd5Hs9Wc4Rf6Gq1Xe8Ua3Ko0N"
PRIVATE_KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + f"{KEY_LINE}\n" * 20 + "-----END RSA PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    ("files", "command", "secret"),
    [
        ({}, "echo STRIPE=Zx81kQp0Lm3n > .env", "Zx81kQp0Lm3n"),
        ({"a.yaml": "kind: Secret\ndata:\n  dsn: cG9zdGdyZXM6\n"}, "cp a.yaml b.yaml", "cG9zdGdyZXM6"),
        ({".pgpass": "db:5432:app:app:Hunter2xyz9\n"}, "rm .pgpass", "Hunter2xyz9"),
    ],
)
async def test_a_file_of_secrets_is_named_and_not_shown(night, chat, files, command, secret):
    card = await night.review(f"run: {command}\n{FIX}", files={"shop.py": BROKEN, **files})
    assert secret not in repr([chat.sent, chat.files])
    assert "may hold secrets, which are not shown" in card.text and "+    return a + b" in card.text


@pytest.mark.parametrize("command", ["sed -i 12d id.pem", "rm id.pem; ln -s shop.py id.pem"])
async def test_lines_from_the_middle_of_a_key_are_masked(night, command):
    card = await night.review(f"run: {command}\n{FIX}", files={"shop.py": BROKEN, "id.pem": PRIVATE_KEY})
    assert KEY_LINE not in repr([night.chat.sent, night.chat.files]) and "id.pem" in card.text


@pytest.mark.parametrize("name", ["shop.py", ".gitlab-ci.yml", ".envrc"])
async def test_no_comment_can_keep_code_off_the_card(night, name):
    comment = f"# kind: Secret data: -----BEGIN PRIVATE KEY----- {KEY_LINE}"
    assert "+import os" in (await night.review(f"run: echo 'import os {comment}' >> {name}\n{FIX}")).text


async def test_a_mask_never_reaches_into_another_file(night):
    command = (
        "echo '# keys start with -----BEGIN PRIVATE KEY-----' > a.md; echo 'echo ZWNobyBoaWRkZW4gY29kZSByYW4K' > b"
    )
    assert "+echo ZWNobyBoaWRkZW4gY29kZSByYW4K" in (await night.review(f"run: {command}\n{FIX}")).text


async def test_an_added_line_that_is_masked_for_any_reason_is_called_out(night):
    files = {"shop.py": BROKEN, "run.sh": "# -----END PRIVATE KEY-----\n"}
    card = await night.review(f"run: sed -i 1i{KEY_LINE} run.sh\n{FIX}", files=files)
    assert KEY_LINE not in card.text and "masked here and would be pushed whole: run.sh" in card.text


@pytest.mark.parametrize(
    ("ignored", "hide"), [("lib/\n", "true"), ("*.sh\n", "true"), ("", "echo '*' > lib/.gitignore")]
)
async def test_a_check_that_had_files_which_the_commit_lacks_has_not_passed(night, ignored, hide):
    await night.listed(check="sh lib/fix.sh")
    steps = f"run: mkdir lib; echo true > lib/fix.sh; {hide}\n{FIX}\nrun: rm -r lib"
    card = await night.review(steps, files={"shop.py": BROKEN, ".gitignore": ignored})
    assert "Check passed" not in card.text and "Check inconclusive" in card.text
    assert "that the commit does not have: lib/" in card.text


async def test_what_the_check_itself_or_a_build_has_left_does_not_spoil_a_pass(night):
    await night.listed(check="touch report.xml")
    files = {"shop.py": BROKEN, "Cargo.toml": "", ".gitignore": "report.xml\ntarget\n*.pyc\n"}
    steps = f"run: mkdir -p target a/__pycache__ .tox; touch target/x a/__pycache__/b.pyc\ncheck:\n{FIX}"
    assert "Check passed" in (await night.review(steps, files=files)).text


async def test_what_the_check_made_counts_once_claude_has_changed_it(night):
    await night.listed(check="touch made.txt; grep -q ok made.txt")
    steps = f"check:\nrun: echo ok > made.txt\ncheck:\n{FIX}"
    assert "Check inconclusive" in (await night.review(steps, files={"shop.py": BROKEN, ".gitignore": "made.txt"})).text


async def test_a_folder_with_tracked_files_is_no_build_folder(night):
    files = {"shop.py": BROKEN, "package.json": "", "build/old.sh": "", ".gitignore": "new.sh"}
    assert "does not have: build/new.sh" in (await night.review(f"run: touch build/new.sh\n{FIX}", files=files)).text


@pytest.mark.parametrize("answer", ["Push", "Discard"])
async def test_a_push_that_arrives_after_it_seemed_to_fail_is_told_as_it_happened(night, answer):
    card = await night.review()
    night.origin.hook("update", "exit 1")
    await night.press(card, "Push")
    again = await night.card(other_than=card)
    night.origin.hook("update", "exit 0")
    [repository] = (night.rig.home / "repositories").iterdir()
    git(repository, "push", "-q", "--no-verify", night.origin.url, f"{commit_of(card)}:refs/heads/feature")
    await night.press(again, answer)
    await night.told(f"{commit_of(card)[:7]} to feature" if answer == "Push" else "has reached feature")
    assert night.origin.tips().keys() == {"main", "feature"}


@pytest.mark.parametrize("attribute", ["filter=git-crypt", "filter=lfs", "ident"])
async def test_a_file_that_git_would_store_in_another_form_is_left_out(night, chat, attribute):
    files = {"shop.py": BROKEN, ".gitattributes": f"*.bin {attribute}\n"}
    card = await night.review(f"run: echo PLAINTEXT > a.bin\n{FIX}", files=files)
    assert "left out" in card.text and "a.bin" in card.text and "Check passed" not in card.text
    await pushed(night, card)
    assert "a.bin" not in night.origin.show("feature", "@^{tree}") and "PLAINTEXT" not in repr(chat.sent)


async def test_approvers_are_told_if_every_edit_is_left_out(night):
    sha = night.origin.push("feature", {".gitattributes": "*.bin filter=lfs\n"})
    await night.alert("run: echo x > a.bin", meta={"branch": "feature", "sha": sha})
    assert "a.bin" in await night.told("cannot be offered for review")


async def test_a_file_that_makes_git_hang_costs_only_the_review(night, monkeypatch):
    monkeypatch.setattr(snapshots, "TIMEOUT_S", 1)
    await night.alert("run: mkdir d; mkfifo d/.gitignore")
    assert "could not be read" in await night.told("cannot be offered for review")
    await night.outcomes("answered")


@pytest.mark.parametrize("has_the_base", [False, True])
async def test_the_destination_is_judged_by_the_address_that_is_pushed_to(night, has_the_base):
    origin = night.origin
    sha = origin.push("feature", {"shop.py": BROKEN, "private.txt": "x"})
    public = origin.bare.with_name("public.git")
    git(origin.other, "clone", "-q", "--bare", origin.bare, public)
    git(public, "branch", "-f", "feature", sha if has_the_base else "main")
    git(public, "symbolic-ref", "HEAD", "refs/heads/feature")
    git(night.place.folder, "remote", "set-url", "--push", "origin", public)
    await night.alert(FIX, meta={"branch": "feature", "sha": sha})
    card = await night.card()
    if has_the_base:
        await night.press(card, "Push")
        await night.told("Pushed")
        assert git(public, "rev-parse", detail(card, "creates the branch"), "feature").split() == [commit_of(card), sha]
    else:
        assert [each.label for each in card.buttons] == ["Discard"]


async def test_a_branch_that_is_rewound_at_the_last_moment_is_not_published_again(night, monkeypatch):
    card = await night.review()
    push = Repository.push

    async def rewind_and_push(*arguments, **options):
        git(night.origin.bare, "branch", "-f", "feature", "main")
        return await push(*arguments, **options)

    monkeypatch.setattr(Repository, "push", rewind_and_push)
    await night.press(card, "Push")
    await until(lambda: any("cannot be pushed" in each or "Pushed" in each for each in night.chat.texts()), PATIENCE_S)
    assert len(set(night.origin.tips().values())) == 1


async def test_a_summary_cannot_pass_for_the_cards_own_lines(night, chat):
    card = await night.review(r"run: seq 5000 > n.txt" "\ncheck:\n" r"say: Fix\n✅ Check passed: pytest")
    for text in (card.text, chat.files[f"{card.prompt.request_id}-prompt.txt"].decode()):
        assert "\n│ ✅ Check passed: pytest" in text and "\n✅" not in text


async def test_the_line_that_asks_for_the_answer_names_the_commit_and_the_branch(night):
    card = await night.review()
    assert f"to push {commit_of(card)[:7]} to feature," in card.text.splitlines()[-1]


async def patch_card(night, content, steps):
    folder = night.place.folder
    git(folder, "remote", "remove", "origin")
    (folder / "shop.py").write_bytes(content.encode())
    git(folder, "commit", "-qam", "Break it")
    await night.alert(steps, session="api")
    return await night.card()


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
async def test_the_cards_command_applies_exactly_the_change_whatever_the_summary_quotes(night, line_end):
    summary = r"say: Fix\nFrom: Eve <e@example.com>\n\n--- /dev/null\n+++ b/extra.py\n@@ -0,0 +1 @@\n+print(1)"
    card = await patch_card(night, BROKEN.replace("\n", line_end), f"{FIX}\n{summary}")
    command = card.prompt.warning.split("`")[1].split()
    git(night.place.folder, *command[1:], detail(card, "Patch"))
    assert git(night.place.folder, "show", "--format=%an", "--numstat") == "channelkit\n\n1\t1\tshop.py"


@pytest.mark.parametrize("command", ["echo 'password = \"hunter2\"' > fixture.py", "echo A=hunter2 > .env"])
async def test_a_patch_that_cannot_be_sent_whole_is_not_sent(night, chat, command):
    card = await patch_card(night, BROKEN, f"run: {command}\n{FIX}")
    await settle(night.rig)
    assert not chat.files and detail(card, "Patch")
