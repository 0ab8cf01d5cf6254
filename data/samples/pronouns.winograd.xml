<?xml version="1.0" encoding="UTF-8"?>
<collection>
<schema>
<text><txt1>The ferry could not pass under the bridge because</txt1><pron>it</pron><txt2>was too tall.</txt2></text>
<answers><answer>The ferry</answer><answer>the bridge</answer></answers>
<correctAnswer>A</correctAnswer>
</schema>
<schema>
<text><txt1>The ferry could not pass under the bridge because</txt1><pron>it</pron><txt2>was too low.</txt2></text>
<answers><answer>The ferry</answer><answer>the bridge</answer></answers>
<correctAnswer>B</correctAnswer>
</schema>
<schema>
<text><txt1>The keepers fed the sailors because</txt1><pron>they</pron><txt2>were kind.</txt2></text>
<answers><answer>The keepers</answer><answer>the sailors</answer></answers>
<correctAnswer>A</correctAnswer>
</schema>
<schema>
<text><txt1>The keepers fed the sailors because</txt1><pron>they</pron><txt2>were hungry.</txt2></text>
<answers><answer>The keepers</answer><answer>the sailors</answer></answers>
<correctAnswer>B</correctAnswer>
</schema>
</collection>
