"""Made-up intents in any number up to 500: something to do, and something to do it to."""

import json
import random
from itertools import islice, product

ACTIONS = """cancel 取消, renew 续期, transfer 转让, upgrade 升级, pause 暂停, activate 激活
share 分享, verify 验证, download 下载, print 打印, rename 改名, unlock 解锁, delete 删除
restore 恢复, export 导出, insure 投保, repair 维修, replace 更换, collect 领取, register 登记
sell 出售, rent 租用, split 拆分, merge 合并, review 评价"""
THINGS = """membership 会员, gift card 礼品卡, voucher 代金券, invoice 发票, wishlist 心愿单
subscription 订阅, locker 储物柜, bicycle 自行车, ticket 门票, contract 合同, photo album 相册
router 路由器, parking permit 停车证, wallet 钱包, course 课程, booking 预订, camera 相机
mailbox 邮箱, sim card 电话卡, piano 钢琴"""
FRAMES = {
    "en": (
        ["", "hello, ", "sorry to bother you, ", "one question: ", "as I said, ", "right, "],
        [
            "how do I {} my {}",
            "I want to {} the {}",
            "can you {} this {} for me",
            "help me {} a {}",
        ],
        ["", " today", " online", " in the app", " before friday", " for my mother", " again"],
    ),
    "zh": (
        ["", "在吗，", "麻烦问下，", "刚才说了，", "着急，", "我想知道，"],
        ["怎么{}我的{}", "我要{}这个{}", "能帮我{}一下{}吗", "在哪里可以{}{}"],
        [
            "",
            "，今天就要",
            "，在手机上",
            "，给家里人用的",
            "，周五之前",
            "，上次没成功",
            "，收费吗",
        ],
    ),
}


def _pairs(listing):
    words = (each.strip().rsplit(" ", 1) for each in listing.replace("\n", ",").split(","))
    return [{"en": english, "zh": chinese} for english, chinese in words]


def messages(intents, each, seed):
    """Rows of text, language and intent, half of them Chinese."""
    chance = random.Random(seed)
    for number, words in enumerate(islice(product(_pairs(THINGS), _pairs(ACTIONS)), intents)):
        for language in list(FRAMES) * (each // 2):
            opener, frame, closer = map(chance.choice, FRAMES[language])
            thing, action = (word[language] for word in words)
            yield opener + frame.format(action, thing) + closer, language, f"made_up_{number}"


def add_to_pack(folder, intents, each):
    examples = {}
    for text, language, intent in messages(intents, each, seed=0):
        examples.setdefault(intent, {"zh": [], "en": []})[language].append(text)
    for name, texts in examples.items():
        lines = [f'description = "{name}"', 'tier = "faq"', 'answer = { zh = "好", en = "Fine" }']
        lines += [f"examples.{language} = {json.dumps(texts[language])}" for language in texts]
        (folder / "intents" / f"{name}.toml").write_text("\n".join(lines))
